// What the Ethash kernels share: FNV, remainders and the layout of the dataset.

// A call that is not inlined would move its array arguments out of registers.
#define HELPER static inline __attribute__((always_inline))

// For words and for vectors of words.
#define FNV(a, b) (((a)*0x01000193u) ^ (b))

// Lets neighbouring elements of a local array move in one instruction.
#define ALIGNED __attribute__((aligned(64)))

// 64 bytes in local memory: one work-item hashes them, and several mix a quarter each.
typedef union {
    uint16 all;
    uint4 quarters[4];
} Item;

HELPER uint word_of(uint4 words, uint index) {
    uint2 pair = index & 2 ? words.hi : words.lo;
    return index & 1 ? pair.hi : pair.lo;
}

// A divisor of at most 2^31, prepared so that a remainder takes no division.
typedef struct {
    uint value;
    uint reciprocal;
} Divisor;

HELPER Divisor divisor(uint value) {
    Divisor prepared = {value, UINT_MAX / value};
    return prepared;
}

HELPER uint modulo(uint x, Divisor by) {
    // The quotient is exact or one too low. When it is exact, the subtraction wraps.
    uint rest = x - mul_hi(x, by.reciprocal) * by.value;
    return min(rest, rest - by.value);
}

// The dataset is dealt out row by row to 2^part_bits buffers, at most MAX_PARTS.
#define MAX_PARTS 8

// Eight neighbouring work-items, a team, read one 128-byte row together, 16 bytes each, so
// that the memory system sees one request.
#define TEAM 8

// Work-groups are whole teams, and no larger than this.
#define MAX_GROUP 64

typedef const __global uint4 *Part;

// Parts that the dataset does not need repeat the first.
#define DATASET_PARAMETERS                                                                         \
    Part part0, Part part1, Part part2, Part part3, Part part4, Part part5, Part part6,            \
        Part part7, uint part_bits, uint row_count

// Declares a table of the parts. It is in local memory because registers cannot be indexed,
// and it may be read after the next barrier.
#define DECLARE_PARTS(table)                                                                       \
    __local Part table[MAX_PARTS];                                                                 \
    if (get_local_id(0) == 0) {                                                                    \
        table[0] = part0, table[1] = part1, table[2] = part2, table[3] = part3;                    \
        table[4] = part4, table[5] = part5, table[6] = part6, table[7] = part7;                    \
    }

HELPER Part find_row(const __local Part *parts, uint part_bits, uint row) {
    return parts[row & ((1u << part_bits) - 1)] + (size_t)(row >> part_bits) * TEAM;
}
