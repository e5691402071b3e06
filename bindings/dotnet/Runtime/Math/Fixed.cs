using System;
using System.Globalization;
using Quickmarch.Interop;

namespace Quickmarch
{
    /// <summary>A fixed-point number with 32 bits on each side of the point. It gives the same bits on every machine.</summary>
    public readonly struct Fixed : IEquatable<Fixed>, IComparable<Fixed>
    {
        private Fixed(long bits) => Bits = bits;

        /// <summary>The number times 2^32.</summary>
        public long Bits { get; }

        /// <summary>The number that has these bits.</summary>
        public static Fixed FromBits(long bits) => new(bits);

        /// <summary>The quotient of two whole numbers, for constants such as 2.5.</summary>
        public static Fixed Ratio(int numerator, int denominator) => (Fixed)numerator / denominator;

        /// <summary>The greatest whole number that is not above it.</summary>
        public int Floor() => (int)(Bits >> 32);

        /// <summary>For drawing only.</summary>
        public double ToDouble() => Bits / 4294967296.0;

        /// <summary>That of a negative number is 0.</summary>
        public Fixed Sqrt() => new(Native.qm_fixed_sqrt(Bits));

        /// <summary>The number that is this whole number.</summary>
        public static implicit operator Fixed(int value) => new((long)value << 32);

        /// <summary>Wraps, as integers do.</summary>
        public static Fixed operator +(Fixed a, Fixed b) => new(unchecked(a.Bits + b.Bits));

        /// <summary>Wraps, as integers do.</summary>
        public static Fixed operator -(Fixed a, Fixed b) => new(unchecked(a.Bits - b.Bits));

        /// <summary>Wraps, as integers do.</summary>
        public static Fixed operator -(Fixed a) => new(unchecked(-a.Bits));

        /// <summary>Rounds down, and saturates.</summary>
        public static Fixed operator *(Fixed a, Fixed b) => new(Native.qm_fixed_mul(a.Bits, b.Bits));

        /// <summary>Rounds toward zero, and saturates, also for a divisor of zero.</summary>
        public static Fixed operator /(Fixed a, Fixed b) => new(Native.qm_fixed_div(a.Bits, b.Bits));

        /// <summary>Whether the first is less.</summary>
        public static bool operator <(Fixed a, Fixed b) => a.Bits < b.Bits;

        /// <summary>Whether the first is greater.</summary>
        public static bool operator >(Fixed a, Fixed b) => a.Bits > b.Bits;

        /// <summary>Whether the first is no greater.</summary>
        public static bool operator <=(Fixed a, Fixed b) => a.Bits <= b.Bits;

        /// <summary>Whether the first is no less.</summary>
        public static bool operator >=(Fixed a, Fixed b) => a.Bits >= b.Bits;

        /// <summary>Whether they are the same.</summary>
        public static bool operator ==(Fixed a, Fixed b) => a.Equals(b);

        /// <summary>Whether they differ.</summary>
        public static bool operator !=(Fixed a, Fixed b) => !a.Equals(b);

        /// <inheritdoc/>
        public bool Equals(Fixed other) => Bits == other.Bits;

        /// <inheritdoc/>
        public override bool Equals(object? obj) => obj is Fixed other && Equals(other);

        /// <inheritdoc/>
        public override int GetHashCode() => Bits.GetHashCode();

        /// <inheritdoc/>
        public int CompareTo(Fixed other) => Bits.CompareTo(other.Bits);

        /// <inheritdoc/>
        public override string ToString() => ToDouble().ToString(CultureInfo.InvariantCulture);
    }
}
