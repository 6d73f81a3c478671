// The nonce search.
//
// Each work-item does both Keccaks of one nonce. In between, its team mixes the team's eight
// nonces at once: each member holds 16 bytes of all eight mixes, and has eight reads in flight.

#define ACCESSES 64

// The words of the result buffer. Hits past its end are counted but not stored.
#define RESULT_HIT_COUNT 0
#define RESULT_PROBE_HIGH 1
#define RESULT_PROBE_LOW 2
#define RESULT_HITS 3

HELPER uint16 first_keccak(uint8 header, ulong nonce) {
    uint2 state[25];
    set_four_lanes(state, header);
    state[4] = as_uint2(nonce);
    keccak(state, 5, KECCAK_512);
    return get_lanes(state);
}

// Gives the first eight bytes of the hash as a big-endian number.
HELPER ulong last_keccak(uint16 seed, uint8 mix_digest) {
    uint2 state[25];
    set_lanes(state, seed);
    set_four_lanes(state + 8, mix_digest);
    keccak(state, 12, KECCAK_256);
    return as_ulong(as_uchar8(state[0]).s76543210);
}

// Hashes `count` nonces from `start`, and lists the offsets of those whose hash begins with at
// most `target_head`. The nonce at offset `probe` reports how its hash begins, hit or not.
__kernel void search(DATASET_PARAMETERS, uint8 header, ulong start, uint count, ulong target_head,
                     uint probe, __global uint *results, uint result_words) {
    DECLARE_PARTS(parts)
    __local Item seeds[MAX_GROUP];
    __local uint digests[MAX_GROUP][TEAM] ALIGNED;
    __local uint picks[MAX_GROUP] ALIGNED;
    __local Part next_rows[MAX_GROUP] ALIGNED;

    uint offset = (uint)get_global_id(0), self = (uint)get_local_id(0);
    uint member = self % TEAM, team = self - member;
    Divisor rows = divisor(row_count);

    seeds[self].all = first_keccak(header, start + offset);
    barrier(CLK_LOCAL_MEM_FENCE);

    uint seed_head = seeds[self].quarters[0].s0;
    // A pass of the loop ends with its reads and the next one mixes them in. Within one pass,
    // NVIDIA's compiler would save registers by waiting for some reads before it starts the rest.
    // The seed enters as if it had been read: FNV(0, x) is x.
    uint4 mix[TEAM], loaded[TEAM];
#pragma unroll
    for (uint n = 0; n < TEAM; n++) {
        mix[n] = 0;
        loaded[n] = seeds[team + n].quarters[member % 4];
    }

#pragma unroll 1
    for (uint access = 0; access < ACCESSES; access++) {
#pragma unroll
        for (uint n = 0; n < TEAM; n++)
            mix[n] = FNV(mix[n], loaded[n]);
        // One member holds the word of each mix that picks the next row. It passes the words on,
        // so that every member works out one address.
        if (member == access / 4 % TEAM) {
#pragma unroll
            for (uint n = 0; n < TEAM; n++)
                picks[team + n] = word_of(mix[n], access % 4);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        uint row = modulo(FNV(seed_head ^ access, picks[self]), rows);
        next_rows[self] = find_row(parts, part_bits, row);
        barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
        for (uint n = 0; n < TEAM; n++)
            loaded[n] = next_rows[team + n][member];
    }

#pragma unroll
    for (uint n = 0; n < TEAM; n++) {
        uint4 last = FNV(mix[n], loaded[n]);
        digests[team + n][member] = FNV(FNV(FNV(last.s0, last.s1), last.s2), last.s3);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    ulong head = last_keccak(seeds[self].all, vload8(0, digests[self]));
    if (offset == probe) {
        results[RESULT_PROBE_HIGH] = (uint)(head >> 32);
        results[RESULT_PROBE_LOW] = (uint)head;
    }
    if (offset < count && head <= target_head) {
        uint slot = RESULT_HITS + atomic_inc(results + RESULT_HIT_COUNT);
        if (slot < result_words)
            results[slot] = offset;
    }
}
