using System;
using Quickmarch.Interop;

namespace Quickmarch
{
    /// <summary>A direction, in 2^32 steps to a turn. It wraps.</summary>
    public readonly struct Angle : IEquatable<Angle>
    {
        /// <summary>The angle of so many steps.</summary>
        public Angle(uint bits) => Bits = bits;

        /// <summary>Its steps.</summary>
        public uint Bits { get; }

        /// <summary>The angle of so many degrees.</summary>
        public static Angle FromDegrees(int degrees) => new(Native.qm_angle_from_degrees(degrees));

        /// <summary>Its sine.</summary>
        public Fixed Sin() => Fixed.FromBits(Native.qm_angle_sin(Bits));

        /// <summary>Its cosine.</summary>
        public Fixed Cos() => Fixed.FromBits(Native.qm_angle_cos(Bits));

        /// <summary>The sum.</summary>
        public static Angle operator +(Angle a, Angle b) => new(unchecked(a.Bits + b.Bits));

        /// <summary>The difference.</summary>
        public static Angle operator -(Angle a, Angle b) => new(unchecked(a.Bits - b.Bits));

        /// <summary>Whether they are the same.</summary>
        public static bool operator ==(Angle a, Angle b) => a.Equals(b);

        /// <summary>Whether they differ.</summary>
        public static bool operator !=(Angle a, Angle b) => !a.Equals(b);

        /// <inheritdoc/>
        public bool Equals(Angle other) => Bits == other.Bits;

        /// <inheritdoc/>
        public override bool Equals(object? obj) => obj is Angle other && Equals(other);

        /// <inheritdoc/>
        public override int GetHashCode() => Bits.GetHashCode();
    }
}
