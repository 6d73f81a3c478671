// The Sloth permutation over any field file. One team of work-items encodes one piece.

#define BLOCKS 128

// What a step of the chain multiplies by: the power as the step found it, x, or the last factor.
enum { BY_SELF, BY_X, BY_SAME };

// (p + 1) / 4 is 248 ones followed by 010001. A step squares so many times and then multiplies;
// the run of ones grows 1, 2, 4, 5, 10, 15, 30, 31, 62, 124, 248.
#define STEPS 12
__constant uint CHAIN[STEPS][2] = {
    {1, BY_SELF}, {2, BY_SELF},  {1, BY_X},     {5, BY_SELF},   {5, BY_SAME}, {15, BY_SELF},
    {1, BY_X},    {31, BY_SELF}, {62, BY_SELF}, {124, BY_SELF}, {2, BY_X},    {4, BY_X},
};

INLINE Block encode_block(Block block) {
    Residue x = to_residue(block), power = x, factor = x;
    ROLLED for (int step = 0; step < STEPS; step++) {
        uint squarings = CHAIN[step][0], by = CHAIN[step][1];
        if (by != BY_SAME)
            factor = by == BY_X ? x : power;
        power = multiply(square_times(power, squarings), factor);
    }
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
