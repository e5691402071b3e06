using System;
using Quickmarch.Interop;

namespace Quickmarch
{
    /// <summary>A vector of fixed-point numbers.</summary>
    public readonly struct Vec2 : IEquatable<Vec2>
    {
        /// <summary>The vector of these parts.</summary>
        public Vec2(Fixed x, Fixed y) => (X, Y) = (x, y);

        /// <summary>Its first part.</summary>
        public Fixed X { get; }

        /// <summary>Its second.</summary>
        public Fixed Y { get; }

        /// <summary>The vector of length 1 in this direction.</summary>
        public static Vec2 FromAngle(Angle angle) => Native.qm_vec2_from_angle(angle.Bits);

        /// <summary>Its direction, from the x axis toward the y axis.</summary>
        public Angle Direction() => new(Native.qm_vec2_angle(this));

        /// <summary>The dot product.</summary>
        public Fixed Dot(Vec2 other) => Fixed.FromBits(Native.qm_vec2_dot(this, other));

        /// <summary>Its length.</summary>
        public Fixed Length() => Fixed.FromBits(Native.qm_vec2_length(this));

        /// <summary>How far they are apart.</summary>
        public Fixed Distance(Vec2 other) => Fixed.FromBits(Native.qm_vec2_distance(this, other));

        /// <summary>Whether they are at most so far apart. It takes no square root.</summary>
        public bool IsWithin(Fixed radius, Vec2 other) => Native.qm_vec2_is_within(this, radius.Bits, other);

        /// <summary>Its direction, with a length of 1. The zero vector stays as it is.</summary>
        public Vec2 Normalized() => Native.qm_vec2_normalized(this);

        /// <summary>Moves by so much, and stops on the target.</summary>
        public Vec2 MoveToward(Vec2 target, Fixed distance) => Native.qm_vec2_move_toward(this, target, distance.Bits);

        /// <summary>Turns it from the x axis toward the y axis.</summary>
        public Vec2 Rotated(Angle angle) => Native.qm_vec2_rotated(this, angle.Bits);

        /// <summary>The sum.</summary>
        public static Vec2 operator +(Vec2 a, Vec2 b) => new(a.X + b.X, a.Y + b.Y);

        /// <summary>The difference.</summary>
        public static Vec2 operator -(Vec2 a, Vec2 b) => new(a.X - b.X, a.Y - b.Y);

        /// <summary>Scales it.</summary>
        public static Vec2 operator *(Vec2 a, Fixed factor) => new(a.X * factor, a.Y * factor);

        /// <summary>Whether they are the same.</summary>
        public static bool operator ==(Vec2 a, Vec2 b) => a.Equals(b);

        /// <summary>Whether they differ.</summary>
        public static bool operator !=(Vec2 a, Vec2 b) => !a.Equals(b);

        /// <inheritdoc/>
        public bool Equals(Vec2 other) => X == other.X && Y == other.Y;

        /// <inheritdoc/>
        public override bool Equals(object? obj) => obj is Vec2 other && Equals(other);

        /// <inheritdoc/>
        public override int GetHashCode() => unchecked((X.GetHashCode() * 31) + Y.GetHashCode());

        /// <inheritdoc/>
        public override string ToString() => $"({X}, {Y})";
    }
}
