// Keccak for messages of one block, with the original padding (not SHA-3's).

__constant ulong ROUND_CONSTANTS[24] = {
    0x0000000000000001ul, 0x0000000000008082ul, 0x800000000000808aul, 0x8000000080008000ul,
    0x000000000000808bul, 0x0000000080000001ul, 0x8000000080008081ul, 0x8000000000008009ul,
    0x000000000000008aul, 0x0000000000000088ul, 0x0000000080008009ul, 0x000000008000000aul,
    0x000000008000808bul, 0x800000000000008bul, 0x8000000000008089ul, 0x8000000000008003ul,
    0x8000000000008002ul, 0x8000000000000080ul, 0x000000000000800aul, 0x800000008000000aul,
    0x8000000080008081ul, 0x8000000000008080ul, 0x0000000080000001ul, 0x8000000080008008ul,
};

// Lanes are pairs of words, because GPUs have 32-bit registers. With 64-bit lanes, Intel's
// compiler holds both forms at once and spills.
HELPER uint2 rotate_lane(uint2 lane, int bits) {
    uint2 near = bits < 32 ? lane : lane.yx;
    return bits % 32 == 0 ? near : near << (bits % 32) | near.yx >> (32 - bits % 32);
}

// Every inner loop is unrolled, so that all indices and rotations are constants.
HELPER void keccak_round(uint2 state[25], uint2 round_constant) {
    uint2 parity[5], moved[25];
#pragma unroll
    for (int x = 0; x < 5; x++)
        parity[x] = state[x] ^ state[x + 5] ^ state[x + 10] ^ state[x + 15] ^ state[x + 20];
#pragma unroll
    for (int i = 0; i < 25; i++)
        state[i] ^= parity[(i + 4) % 5] ^ rotate_lane(parity[(i + 1) % 5], 1);

    moved[0] = state[0];
    int x = 1, y = 0;
#pragma unroll
    for (int t = 0; t < 24; t++) {
        int next_y = (2 * x + 3 * y) % 5;
        moved[y + 5 * next_y] = rotate_lane(state[x + 5 * y], (t + 1) * (t + 2) / 2 % 64);
        x = y;
        y = next_y;
    }

#pragma unroll
    for (int i = 0; i < 25; i++) {
        int plane = i - i % 5;
        state[i] = moved[i] ^ (~moved[plane + (i + 1) % 5] & moved[plane + (i + 2) % 5]);
    }
    state[0] ^= round_constant;
}

// Rates, in 64-bit lanes.
#define KECCAK_256 17
#define KECCAK_512 9

// Hashes the first `length` lanes of `state`, fewer than `rate`, and leaves the digest there.
HELPER void keccak(uint2 state[25], int length, int rate) {
#pragma unroll
    for (int i = 0; i < 25; i++)
        state[i] = i < length ? state[i] : (uint2)(i == length, 0);
    state[rate - 1].hi ^= 1u << 31;
#pragma unroll 1
    for (int i = 0; i < 24; i++)
        keccak_round(state, as_uint2(ROUND_CONSTANTS[i]));
}

HELPER void set_four_lanes(uint2 *lanes, uint8 words) {
    lanes[0] = words.s01, lanes[1] = words.s23, lanes[2] = words.s45, lanes[3] = words.s67;
}

HELPER void set_lanes(uint2 state[25], uint16 words) {
    set_four_lanes(state, words.lo);
    set_four_lanes(state + 4, words.hi);
}

HELPER uint16 get_lanes(const uint2 state[25]) {
    return (uint16)(state[0], state[1], state[2], state[3], state[4], state[5], state[6], state[7]);
}
