// Dataset generation from the light cache.
//
// Each work-item does both Keccaks of one item. In between, four neighbours mix their four items
// at once, a quarter each, so that they read each 64-byte parent in one request.

#define PARENTS 256
#define QUARTERS 4

HELPER uint16 keccak_512(uint16 words) {
    uint2 state[25];
    set_lanes(state, words);
    keccak(state, 8, KECCAK_512);
    return get_lanes(state);
}

// Fills `count` 64-byte slots of one part from slot `first`, a slot a work-item.
__kernel void generate(const __global Item *restrict cache, uint cache_items,
                       __global uint16 *restrict part, uint part_number, uint part_bits, uint first,
                       uint count) {
    __local Item items[MAX_GROUP];
    __local uint picks[MAX_GROUP] ALIGNED;
    __local uint next_parents[MAX_GROUP] ALIGNED;

    uint slot = first + (uint)get_global_id(0), self = (uint)get_local_id(0);
    uint index = ((slot / 2 << part_bits) + part_number) * 2 + slot % 2;
    uint quarter = self % QUARTERS, neighbours = self - quarter;
    Divisor parents = divisor(cache_items);

    uint16 start = cache[modulo(index, parents)].all;
    start.s0 ^= index;
    items[self].all = keccak_512(start);
    barrier(CLK_LOCAL_MEM_FENCE);

    uint4 mix[QUARTERS];
#pragma unroll
    for (uint n = 0; n < QUARTERS; n++)
        mix[n] = items[neighbours + n].quarters[quarter];

#pragma unroll 1
    for (uint step = 0; step < PARENTS; step += 4) {
#pragma unroll
        for (uint word = 0; word < 4; word++) {
            if (quarter == step / 4 % QUARTERS) {
#pragma unroll
                for (uint n = 0; n < QUARTERS; n++)
                    picks[neighbours + n] = word_of(mix[n], word);
            }
            barrier(CLK_LOCAL_MEM_FENCE);
            next_parents[self] = modulo(FNV(index ^ (step + word), picks[self]), parents);
            barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
            for (uint n = 0; n < QUARTERS; n++)
                mix[n] = FNV(mix[n], cache[next_parents[neighbours + n]].quarters[quarter]);
        }
    }

#pragma unroll
    for (uint n = 0; n < QUARTERS; n++)
        items[neighbours + n].quarters[quarter] = mix[n];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_global_id(0) < count)
        part[slot] = keccak_512(items[self].all);
}
