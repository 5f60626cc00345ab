// Narrow operands take other code paths in some compilers, so one product has them.
__kernel void gp_int64(__global const ulong* gp_in, __global ulong* gp_out) {
    const uint gp_id = (uint)get_global_id(0);
    const ulong gp_a = gp_in[2 * gp_id];
    const ulong gp_b = gp_in[2 * gp_id + 1];
    const ulong gp_shift = gp_b & 63;
    const ulong gp_narrow = gp_a & 0xFFFFFF;
    __global ulong* gp_row = gp_out + 11 * gp_id;
    gp_row[0] = gp_a + gp_b;
    gp_row[1] = gp_a * gp_b;
    gp_row[2] = mul_hi(gp_a, gp_b);
    gp_row[3] = (ulong)mul_hi((long)gp_a, (long)gp_b);
    gp_row[4] = gp_a / (gp_b | 1);
    gp_row[5] = gp_a % (gp_b | 1);
    gp_row[6] = (ulong)((long)gp_a / (long)((gp_b >> 1) | 1));
    gp_row[7] = gp_a << gp_shift;
    gp_row[8] = gp_a >> gp_shift;
    gp_row[9] = (ulong)((long)gp_a >> gp_shift);
    gp_row[10] = (gp_narrow * gp_narrow) >> 32;
}
