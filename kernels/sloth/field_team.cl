// The field spread over a team of work-items, for NVIDIA: one limb each, exchanged by shuffles.
//
// A piece takes little over half as long as with one work-item, at a sixth of the throughput, so
// this field serves batches that are too small to fill the card.

// Three members of a team only mirror the first three, so that two teams make a warp.
#define TEAM 16
// An odd count gives every column of a square the same shape: one square and six pairs.
#define LIMBS 13

// The other team of a warp may have no piece, and have returned. Before Volta every thread in a
// mask must take part, so the mask is the team's own half. Later cards pass over threads that have
// returned, and are 9% faster with a constant mask.
#ifdef VOLTA
#define SHUFFLE_MASK 0xffffffffu
#else
#define SHUFFLE_MASK (0xffffu << (get_local_id(0) & TEAM))
#endif

// This work-item's limb, of 19 or 20 bits. Limb 0 is below 2^28 and the others below 2^22.
typedef uint Residue;

INLINE uint own_limb(void) {
    return get_local_id(0) % TEAM % LIMBS;
}

// The lowest bit of a limb. Past the last limb it runs on by 256 bits a round.
INLINE uint position(uint limb) {
    return (256 * limb + LIMBS - 1) / LIMBS;
}

INLINE uint width(uint limb) {
    return position(limb + 1) - position(limb);
}

// `value` as the holder of `limb` has it.
INLINE uint from_limb(uint value, uint limb) {
    uint shuffled;
    // 0x101f cuts the warp into teams of 16.
    __asm__ volatile("shfl.sync.idx.b32 %0,%1,%2,0x101f,%3;"
                     : "=r"(shuffled)
                     : "r"(value), "r"(limb), "r"(SHUFFLE_MASK));
    return shuffled;
}

// What the product of limbs i and j counts for in column (i + j) % LIMBS: at most 2 * FOLD, and
// at most 2 if either is limb 0. A limb times twice its weight therefore fits a word.
INLINE uint weight(uint i, uint j) {
    return (i + j < LIMBS ? 1 : FOLD) << (position(i) + position(j) - position(i + j));
}

// Cuts each column, which is below 2^58, into parts for its own limb and the next two.
INLINE Residue carry_columns(ulong column) {
    uint k = own_limb();
    uint low = (uint)column & ((1u << width(k)) - 1);
    uint middle = (uint)(column >> (width(k) & 31)) & ((1u << width(k + 1)) - 1);
    uint high = (uint)(column >> 32) >> (width(k) + width(k + 1) - 32);
    low += from_limb(high, (k + LIMBS - 2) % LIMBS) * (k < 2 ? FOLD : 1);
    return low + from_limb(middle, (k + LIMBS - 1) % LIMBS) * (k < 1 ? FOLD : 1);
}

INLINE Residue to_residue(Block a) {
    uint k = own_limb();
    ulong pair = 0;
    UNROLLED for (uint i = 0; i < WORDS; i++) {
        if (position(k) / 32 == i)
            pair = upsample(i + 1 < WORDS ? a.word[i + 1] : 0, a.word[i]);
    }
    return (uint)(pair >> position(k) % 32) & ((1u << width(k)) - 1);
}

INLINE Block to_block(Residue a) {
    Block r;
    ulong sum = 0;
    UNROLLED for (uint k = 0; k < LIMBS; k++) {
        sum += (ulong)from_limb(a, k) << position(k) % 32;
        if (position(k + 1) / 32 != position(k) / 32) {
            r.word[position(k) / 32] = (uint)sum;
            sum >>= 32;
        }
    }
    return fold_top(r, (uint)sum);
}

INLINE Residue multiply(Residue a, Residue b) {
    ulong column = 0;
    UNROLLED for (uint i = 0; i < LIMBS; i++) {
        uint j = (own_limb() + LIMBS - i) % LIMBS;
        column += (ulong)(from_limb(a, i) * weight(i, j)) * from_limb(b, j);
    }
    return carry_columns(column);
}

INLINE Residue square_times(Residue a, uint times) {
    // Half of this column's number, modulo LIMBS.
    uint centre = own_limb() * (LIMBS + 1) / 2 % LIMBS;
#pragma unroll 4
    for (; times != 0; times--) {
        // The factors that need a weight are fetched first, to be ready when the others arrive.
        uint above[LIMBS / 2 + 1];
        UNROLLED for (uint distance = 0; distance <= LIMBS / 2; distance++) {
            above[distance] = from_limb(a, (centre + distance) % LIMBS);
        }
        ulong column = (ulong)(above[0] * weight(centre, centre)) * above[0];
        UNROLLED for (uint distance = 1; distance <= LIMBS / 2; distance++) {
            uint i = (centre + distance) % LIMBS, j = (centre + LIMBS - distance) % LIMBS;
            column += (ulong)(above[distance] * (2 * weight(i, j))) * from_limb(a, j);
        }
        a = carry_columns(column);
    }
    return a;
}
