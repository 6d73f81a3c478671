// The field in inline PTX, for NVIDIA: eight full words and the carry flag.
//
// The multiplier adds a 64-bit product to an aligned register pair in one instruction, so a
// product goes to the pair cN (registers cNl and cNh) that covers words N and N + 1. Even pairs
// form one long number and odd pairs another, and the two are added at the end. A carry chain
// stays within one asm statement, because nothing preserves the flag between two.

#define TEAM 1
typedef Block Residue;

INLINE Residue to_residue(Block a) {
    return a;
}

INLINE Block to_block(Residue a) {
    return a;
}

// clang-format off
// c = m * n
#define SET(c, m, n) "mul.lo.u32 " #c "l," #m "," #n "; mul.hi.u32 " #c "h," #m "," #n ";"
// c = m * 189. Written as SET, ptxas would fuse it with the next sum and realign it with moves.
#define SCALE(c, m) "mul.wide.u32 wide," #m ",189; mov.b64 {" #c "l," #c "h}, wide;"
// c += m * n, starting a carry chain
#define OPEN(c, m, n) \
    "mad.lo.cc.u32 " #c "l," #m "," #n "," #c "l; madc.hi.cc.u32 " #c "h," #m "," #n "," #c "h;"
// c += m * n + carry
#define NEXT(c, m, n) \
    "madc.lo.cc.u32 " #c "l," #m "," #n "," #c "l; madc.hi.cc.u32 " #c "h," #m "," #n "," #c "h;"
// c = m * n + carry, which cannot overflow
#define LAST(c, m, n) "madc.lo.cc.u32 " #c "l," #m "," #n ",0; madc.hi.u32 " #c "h," #m "," #n ",0;"
#define ZERO(c) "mov.u32 " #c "l,0; mov.u32 " #c "h,0;"
// c = carry
#define CARRY(c) "addc.u32 " #c "l,0,0; mov.u32 " #c "h,0;"
// Adds the odd pair to the two words that it overlaps.
#define MERGE(low, odd, high) \
    "addc.cc.u32 " #low "h," #low "h," #odd "l; addc.cc.u32 " #high "l," #high "l," #odd "h;"
#define MERGE_FIRST(low, odd, high) \
    "add.cc.u32 " #low "h," #low "h," #odd "l; addc.cc.u32 " #high "l," #high "l," #odd "h;"
// Doubles a pair, shifting in the top bit of the pair below.
#define DOUBLE(c, below) \
    "shf.l.wrap.b32 " #c "h," #c "l," #c "h,1; shf.l.wrap.b32 " #c "l," #below "h," #c "l,1;"

#define PAIR(c) ".reg .u32 " #c "l," #c "h;"
#define PAIRS(c, d, e, f) PAIR(c) PAIR(d) PAIR(e) PAIR(f)
// Operands 0 to 7 are the result, 8 the excess over 2^256, and 9 to 16 the words a0 to a7.
#define BEGIN "{ .reg .u32 a<8>; .reg .u64 wide;" \
    PAIRS(c0, c1, c2, c3) PAIRS(c4, c5, c6, c7) PAIRS(c8, c9, c10, c11) PAIRS(c12, c13, c14, c15) \
    "mov.u32 a0,%9; mov.u32 a1,%10; mov.u32 a2,%11; mov.u32 a3,%12;" \
    "mov.u32 a4,%13; mov.u32 a5,%14; mov.u32 a6,%15; mov.u32 a7,%16;"
// Folds the 512 bits in the even pairs: low half + 189 * high half. The excess is at most 189.
#define FOLD_AND_END \
    OPEN(c0, c8l, 189) NEXT(c2, c10l, 189) NEXT(c4, c12l, 189) NEXT(c6, c14l, 189) \
    SCALE(c1, c8h) SCALE(c3, c10h) SCALE(c5, c12h) SCALE(c7, c14h) \
    "addc.u32 c7h,c7h,0; mov.u32 c8l,0;" \
    MERGE_FIRST(c0, c1, c2) MERGE(c2, c3, c4) MERGE(c4, c5, c6) MERGE(c6, c7, c8) \
    "mov.u32 %0,c0l; mov.u32 %1,c0h; mov.u32 %2,c2l; mov.u32 %3,c2h;" \
    "mov.u32 %4,c4l; mov.u32 %5,c4h; mov.u32 %6,c6l; mov.u32 %7,c6h; mov.u32 %8,c8l; }"
#define OPERANDS(kind, a) kind(a.word[0]), kind(a.word[1]), kind(a.word[2]), kind(a.word[3]), \
    kind(a.word[4]), kind(a.word[5]), kind(a.word[6]), kind(a.word[7])

// Adds a * n at pair p0. The row before it has set p0 to p6 and left its carry in p7.
#define ROW(n, p0, p1, p2, p3, p4, p5, p6, p7) \
    OPEN(p1, a1, n) NEXT(p3, a3, n) NEXT(p5, a5, n) NEXT(p7, a7, n) \
    OPEN(p0, a0, n) NEXT(p2, a2, n) NEXT(p4, a4, n) NEXT(p6, a6, n)

INLINE Block folded_product(Block a, Block b, uint *excess) {
    Block r;
    __asm__(BEGIN
        SET(c0, a0, %17) SET(c2, a2, %17) SET(c4, a4, %17) SET(c6, a6, %17)
        SET(c1, a1, %17) SET(c3, a3, %17) SET(c5, a5, %17) SET(c7, a7, %17) ZERO(c8)
        ROW(%18, c1, c2, c3, c4, c5, c6, c7, c8) CARRY(c9)
        ROW(%19, c2, c3, c4, c5, c6, c7, c8, c9) CARRY(c10)
        ROW(%20, c3, c4, c5, c6, c7, c8, c9, c10) CARRY(c11)
        ROW(%21, c4, c5, c6, c7, c8, c9, c10, c11) CARRY(c12)
        ROW(%22, c5, c6, c7, c8, c9, c10, c11, c12) CARRY(c13)
        ROW(%23, c6, c7, c8, c9, c10, c11, c12, c13) CARRY(c14)
        ROW(%24, c7, c8, c9, c10, c11, c12, c13, c14) CARRY(c15)
        MERGE_FIRST(c0, c1, c2) MERGE(c2, c3, c4) MERGE(c4, c5, c6) MERGE(c6, c7, c8)
        MERGE(c8, c9, c10) MERGE(c10, c11, c12) MERGE(c12, c13, c14) "addc.u32 c14h,c14h,c15l;"
        FOLD_AND_END
        : OPERANDS("=r", r), "=r"(*excess) : OPERANDS("r", a), OPERANDS("r", b));
    return r;
}

INLINE Block folded_square(Block a, uint *excess) {
    Block r;
    __asm__(BEGIN
        // Each product of two different words. Every line reaches one pair further than the last
        // of its parity, so no chain ends with a carry to save.
        SET(c7, a3, a4)
        SET(c6, a2, a4) SET(c8, a3, a5)
        SET(c5, a2, a3) OPEN(c7, a2, a5) LAST(c9, a4, a5)
        SET(c4, a1, a3) OPEN(c6, a1, a5) NEXT(c8, a2, a6) LAST(c10, a4, a6)
        SET(c3, a1, a2) OPEN(c5, a1, a4) NEXT(c7, a1, a6) NEXT(c9, a3, a6) LAST(c11, a5, a6)
        SET(c2, a0, a2) OPEN(c4, a0, a4) NEXT(c6, a0, a6) NEXT(c8, a1, a7) NEXT(c10, a3, a7)
            LAST(c12, a5, a7)
        SET(c1, a0, a1) OPEN(c3, a0, a3) NEXT(c5, a0, a5) NEXT(c7, a0, a7) NEXT(c9, a2, a7)
            NEXT(c11, a4, a7) LAST(c13, a6, a7)
        ZERO(c14) "add.cc.u32 c2l,c2l,c1h;"
        MERGE(c2, c3, c4) MERGE(c4, c5, c6) MERGE(c6, c7, c8)
        MERGE(c8, c9, c10) MERGE(c10, c11, c12) MERGE(c12, c13, c14)
        "mov.u32 c0l,0; mov.u32 c0h,c1l;"
        DOUBLE(c14, c12) DOUBLE(c12, c10) DOUBLE(c10, c8) DOUBLE(c8, c6)
        DOUBLE(c6, c4) DOUBLE(c4, c2) DOUBLE(c2, c0) "shl.b32 c0h,c0h,1;"
        OPEN(c0, a0, a0) NEXT(c2, a1, a1) NEXT(c4, a2, a2) NEXT(c6, a3, a3)
        NEXT(c8, a4, a4) NEXT(c10, a5, a5) NEXT(c12, a6, a6) NEXT(c14, a7, a7)
        FOLD_AND_END
        : OPERANDS("=r", r), "=r"(*excess) : OPERANDS("r", a));
    return r;
}

// Folds the excess into the two low words, and counts in `lost` a carry out of them: one time in
// 2^49 on random data.
INLINE Block fold_low(Block a, uint excess, uint *lost) {
    __asm__("add.cc.u32 %0,%0,%3; addc.cc.u32 %1,%1,0; addc.u32 %2,%2,0;"
        : "+r"(a.word[0]), "+r"(a.word[1]), "+r"(*lost) : "r"(excess * FOLD));
    return a;
}
// clang-format on

INLINE Residue multiply(Residue a, Residue b) {
    uint excess, lost = 0;
    Block folded = folded_product(a, b, &excess);
    Block r = fold_low(folded, excess, &lost);
    if (__builtin_expect(lost, 0))
        r = fold_top(folded, excess);
    return r;
}

INLINE Block quick_square(Block a, uint *lost) {
    uint excess;
    Block folded = folded_square(a, &excess);
    return fold_low(folded, excess, lost);
}

// A run that loses a carry is done again exactly, which keeps branches out of the hot loop.
INLINE Residue square_times(Residue a, uint times) {
    Block r = a;
    uint lost = 0, left = times;
    ROLLED for (; left >= 4; left -= 4) {
        r = quick_square(quick_square(quick_square(quick_square(r, &lost), &lost), &lost), &lost);
    }
    ROLLED for (; left != 0; left--) {
        r = quick_square(r, &lost);
    }
    if (__builtin_expect(lost, 0)) {
        r = a;
        ROLLED for (; times != 0; times--) {
            r = multiply(r, r);
        }
    }
    return r;
}
