// OpenCL C defines only .s0 and .x on vectors; v[i] is a compiler extension.
__kernel void gp_vector_subscript(__global const ulong* gp_in, __global ulong* gp_out) {
    const uint gp_id = (uint)get_global_id(0);
    union {
        uint2 gp_halves;
        ulong gp_whole;
    } gp_word;
    gp_word.gp_whole = gp_in[2 * gp_id];
    gp_out[2 * gp_id] = gp_word.gp_halves[1];
    uint4 gp_lanes = (uint4)(gp_word.gp_halves[0], 1u, 2u, 3u);
    gp_lanes[2] = gp_id;
    gp_out[2 * gp_id + 1] = gp_lanes[(uint)gp_in[2 * gp_id + 1] & 3];
}
