namespace System.Runtime.CompilerServices
{
    // Records need it, and netstandard2.1 has none.
    internal static class IsExternalInit { }
}

namespace Quickmarch.Interop
{
    // Ahead-of-time compilers find the methods that native code calls by this attribute's name.
    [System.AttributeUsage(System.AttributeTargets.Method)]
    internal sealed class MonoPInvokeCallbackAttribute : System.Attribute
    {
        public MonoPInvokeCallbackAttribute(System.Type type) => Type = type;

        public System.Type Type { get; }
    }
}
