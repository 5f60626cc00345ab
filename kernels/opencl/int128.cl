// The full product of two 64-bit words.
__kernel void gp_int128(__global const ulong* gp_in, __global ulong* gp_out) {
    const uint gp_id = (uint)get_global_id(0);
    const unsigned __int128 gp_product = (unsigned __int128)gp_in[2 * gp_id] * gp_in[2 * gp_id + 1];
    gp_out[2 * gp_id] = (ulong)gp_product;
    gp_out[2 * gp_id + 1] = (ulong)(gp_product >> 64);
}
