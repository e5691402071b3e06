using Quickmarch.Interop;

namespace Quickmarch
{
    /// <summary>A random generator, to be kept in the game's state. It is a struct, so a copy repeats its numbers: keep it in a field that is not readonly.</summary>
    public struct Rng
    {
        private ulong _state;

        /// <summary>Give it the match's seed, or a <see cref="State"/> to go on from.</summary>
        public Rng(ulong seed) => _state = seed;

        /// <summary>All that a snapshot needs of it.</summary>
        public readonly ulong State => _state;

        /// <summary>The next 64 bits.</summary>
        public ulong Next() => Native.qm_rng_next(ref _state);

        /// <summary>A number from 0 up to, but not including, the bound. A bound below 1 gives 0.</summary>
        public int Below(int bound) => (int)Native.qm_rng_below(ref _state, (uint)System.Math.Max(bound, 0));

        /// <summary>A number from the first up to, but not including, the second. An empty range gives the first.</summary>
        public int Range(int from, int to) => Native.qm_rng_range(ref _state, from, to);

        /// <summary>A number that is at least 0 and less than 1.</summary>
        public Fixed Fraction() => Fixed.FromBits(Native.qm_rng_fraction(ref _state));

        /// <summary>Any direction.</summary>
        public Angle Direction() => new(Native.qm_rng_angle(ref _state));
    }
}
