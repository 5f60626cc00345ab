// long long has 64 bits on some compilers and 128 on others; both results are the same for either.
__kernel void gp_long_long(__global const ulong* gp_in, __global ulong* gp_out) {
    const uint gp_id = (uint)get_global_id(0);
    const ulong gp_a = gp_in[2 * gp_id];
    const ulong gp_b = gp_in[2 * gp_id + 1];
    gp_out[2 * gp_id] = (ulong)(gp_a * 0x9E3779B97F4A7C15ULL + 1ULL);
    const unsigned long long gp_wide = (uint)gp_a;
    gp_out[2 * gp_id + 1] = (ulong)(gp_wide * (uint)gp_b % 4294967311ULL);
}
