// The ceiling for the search: its reads, with no Keccak and no read that waits for another.

// Reads as many random rows as `search` does in a launch of the same size.
__kernel void read_rows(DATASET_PARAMETERS, uint salt, __global uint *sink) {
    DECLARE_PARTS(parts)
    barrier(CLK_LOCAL_MEM_FENCE);

    uint member = (uint)get_local_id(0) % TEAM;
    uint counter = salt + (uint)(get_global_id(0) / TEAM) * (ACCESSES * TEAM);
    uint4 sum = 0;
#pragma unroll 8
    for (uint i = 0; i < ACCESSES * TEAM; i++) {
        uint random = (counter + i) * 0x9e3779b1u;
        random = (random ^ random >> 15) * 0x85ebca6bu;
        sum ^= find_row(parts, part_bits, mul_hi(random, row_count))[member];
    }
    // Almost never true, but the compiler must keep the reads to know.
    if ((sum.s0 ^ sum.s1 ^ sum.s2 ^ sum.s3) == salt)
        *sink = salt;
}
