// The Sloth permutation over any field file. One team of work-items encodes one piece.

#define BLOCKS 128

// Shifts the exponent left and adds that of `factor`.
INLINE Residue extend(Residue power, uint bits, Residue factor) {
    return multiply(square_times(power, bits), factor);
}

// What a step multiplies by: the power as the step found it, eight ones, or the last factor.
enum { BY_SELF, BY_EIGHT_ONES, BY_SAME };

// Each step's shift in bytes, and its factor. They take a run of ones from 1 byte through 2, 4, 5,
// 10, 15 and 30 to 31. Written out, they would overflow the instruction cache.
#define STEPS 7
__constant uint CHAIN[STEPS][2] = {
    {1, BY_SELF}, {2, BY_SELF},  {1, BY_EIGHT_ONES}, {5, BY_SELF},
    {5, BY_SAME}, {15, BY_SELF}, {1, BY_EIGHT_ONES},
};

// (p + 1) / 4 is 248 ones followed by 010001, which is 17: 253 squarings and 11 multiplications.
INLINE Block encode_block(Block block) {
    Residue x = to_residue(block);
    Residue x17 = extend(x, 4, x);
    Residue x51 = extend(x17, 1, x17);
    Residue eight_ones = extend(x51, 2, x51);
    Residue power = eight_ones, factor = eight_ones;
    ROLLED for (int step = 0; step < STEPS; step++) {
        uint bytes = CHAIN[step][0], by = CHAIN[step][1];
        if (by != BY_SAME)
            factor = by == BY_SELF ? power : eight_ones;
        power = extend(power, 8 * bytes, factor);
    }
    power = extend(power, 6, x17);

    Block root = canonical(to_block(power));
    bool is_odd = root.word[0] & 1;
    bool is_square = equal(canonical(to_block(square_times(power, 1))), block);
    return is_odd == is_square ? negate(root) : root;
}

// Encodes one layer of `count` pieces in place. Their IVs follow them in `data`, so that one
// transfer brings both. A block that is out of range gives a piece that does not decode to its
// original, which is how the host finds it.
__kernel void encode_layer(__global uint8 *data, uint count, uint is_first_layer) {
    size_t index = get_global_id(0) / TEAM;
    if (index >= count)
        return;
    __global uint8 *piece = data + index * BLOCKS, *iv = data + (size_t)count * BLOCKS + index;
    Block feedback = load_block(is_first_layer ? iv : piece + BLOCKS - 1);
    Block next = load_block(piece);
    ROLLED for (uint block = 0; block < BLOCKS; block++) {
        UNROLLED for (int i = 0; i < WORDS; i++) {
            feedback.word[i] ^= next.word[i];
        }
        // Loaded a block ahead: a small launch has no other work to hide the wait behind.
        next = load_block(piece + (block + 1) % BLOCKS);
        feedback = encode_block(feedback);
        store_block(piece + block, feedback);
    }
}
