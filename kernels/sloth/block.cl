// A 256-bit block, and the arithmetic modulo p = 2^256 - 189 that runs only once a root.
//
// A field file follows this one and supplies the arithmetic that runs 265 times a root:
//
//     TEAM                              the work-items that share a piece
//     Residue                           its own form of an integer modulo p
//     Residue to_residue(Block)
//     Block to_block(Residue)           congruent, but perhaps p or more
//     Residue multiply(Residue, Residue)
//     Residue square_times(Residue, uint)

#define WORDS 8
// 2^256 mod p.
#define FOLD 189u

// Arrays stay in registers only if every index is a constant.
#define UNROLLED _Pragma("unroll")
// The kernel must fit the instruction cache.
#define ROLLED _Pragma("unroll 1")
#define INLINE static inline __attribute__((always_inline))

typedef struct {
    uint word[WORDS]; // Least significant first.
} Block;

INLINE Block load_block(__global const uint8 *from) {
    uint8 v = *from;
    Block a = {{v.s0, v.s1, v.s2, v.s3, v.s4, v.s5, v.s6, v.s7}};
    return a;
}

INLINE void store_block(__global uint8 *to, Block a) {
    *to = (uint8)(a.word[0], a.word[1], a.word[2], a.word[3], a.word[4], a.word[5], a.word[6],
                  a.word[7]);
}

// Adds modulo 2^256 and returns the carry.
INLINE uint add_small(Block *a, uint small) {
    ulong sum = small;
    UNROLLED for (int i = 0; i < WORDS; i += 2) {
        ulong addend = sum;
        sum += upsample(a->word[i + 1], a->word[i]);
        a->word[i] = (uint)sum;
        a->word[i + 1] = (uint)(sum >> 32);
        sum = sum < addend;
    }
    return (uint)sum;
}

// A block congruent to a + top * 2^256, for a top below 2^24.
INLINE Block fold_top(Block a, uint top) {
    // After a carry, what is left is below top * FOLD and has room for one more FOLD.
    uint carry = add_small(&a, top * FOLD);
    a.word[0] += carry * FOLD;
    return a;
}

// The congruent value below p.
INLINE Block canonical(Block a) {
    Block less_p = a;
    return add_small(&less_p, FOLD) ? less_p : a;
}

// p - a, for 0 < a < p.
INLINE Block negate(Block a) {
    add_small(&a, FOLD - 1);
    UNROLLED for (int i = 0; i < WORDS; i++) {
        a.word[i] = ~a.word[i];
    }
    return a;
}

INLINE bool equal(Block a, Block b) {
    uint difference = 0;
    UNROLLED for (int i = 0; i < WORDS; i++) {
        difference |= a.word[i] ^ b.word[i];
    }
    return difference == 0;
}
