// The field in standard OpenCL C: nine limbs of 29 bits.
//
// OpenCL C cannot reach a carry flag. With spare bits in each limb, a column of products sums in
// 64 bits with no carries, at one multiply-add instruction a product.

#define TEAM 1
#define LIMBS 9
#define LIMB_BITS 29
#define LIMB_MASK ((1u << LIMB_BITS) - 1)
#define TOP_BITS (256 - (LIMBS - 1) * LIMB_BITS)
// 2^(LIMBS * LIMB_BITS) mod p.
#define WRAP (FOLD << (LIMB_BITS - TOP_BITS))
// The same for the upper word of a column, which starts three bits into the next limb.
#define WRAP_UPPER (WRAP << (32 - LIMB_BITS))

// Limb 0 is below 2^29 + 2^19, limbs 1 to 7 are below 2^29, and limb 8 is below 2^24.
typedef struct {
    uint limb[LIMBS];
} Residue;

INLINE Residue to_residue(Block a) {
    Residue r;
    UNROLLED for (int i = 0; i < LIMBS; i++) {
        int word = i * LIMB_BITS / 32;
        ulong pair = upsample(word + 1 < WORDS ? a.word[word + 1] : 0, a.word[word]);
        r.limb[i] = (uint)(pair >> (i * LIMB_BITS % 32)) & LIMB_MASK;
    }
    return r;
}

INLINE Block to_block(Residue a) {
    Block r;
    ulong sum = a.limb[0];
    // Limb i + 1 starts inside word i.
    UNROLLED for (int i = 0; i < WORDS; i++) {
        sum += (ulong)a.limb[i + 1] << ((i + 1) * LIMB_BITS - i * 32);
        r.word[i] = (uint)sum;
        sum >>= 32;
    }
    return fold_top(r, (uint)sum);
}

// Adds column k of a * b to `sum`. A square takes each pair of limbs once, doubled.
INLINE ulong add_column(ulong sum, Residue a, Residue b, bool is_square, int k) {
    UNROLLED for (int i = 0; i < LIMBS; i++) {
        int j = k - i;
        if (j >= (is_square ? i : 0) && j < LIMBS)
            sum += (ulong)(is_square && i < j ? 2 * a.limb[i] : a.limb[i]) * b.limb[j];
    }
    return sum;
}

INLINE Residue product(Residue a, Residue b, bool is_square) {
    // Columns 8 to 16 are cut into words, which needs no masks, shifts or carries.
    ulong high[LIMBS];
    UNROLLED for (int k = 0; k < LIMBS; k++) {
        high[k] = add_column(0, a, b, is_square, LIMBS - 1 + k);
    }

    Residue r;
    ulong sum = 0; // Below 2^62.
    UNROLLED for (int k = 0; k < LIMBS - 1; k++) {
        sum += (ulong)(uint)high[k + 1] * WRAP + (high[k] >> 32) * WRAP_UPPER;
        sum = add_column(sum, a, b, is_square, k);
        r.limb[k] = (uint)sum & LIMB_MASK;
        sum >>= LIMB_BITS;
    }
    sum += (uint)high[0] + (high[LIMBS - 1] >> 32) * WRAP_UPPER; // Below 2^35.
    r.limb[LIMBS - 1] = (uint)sum & ((1u << TOP_BITS) - 1);
    r.limb[0] += (uint)(sum >> TOP_BITS) * FOLD;
    return r;
}

INLINE Residue multiply(Residue a, Residue b) {
    return product(a, b, false);
}

INLINE Residue square_times(Residue a, uint times) {
    ROLLED for (; times != 0; times--) {
        a = product(a, a, true);
    }
    return a;
}
