// Every name in these kernels starts with gp_, so that no -D of an app can change them.
__kernel void gp_launch(__global const uint* gp_in, __global uint* gp_out) {
    const uint gp_id = (uint)get_global_id(0);
    gp_out[gp_id] = (gp_in[gp_id] * 2654435761u + gp_id) ^ (gp_in[gp_id] >> 7);
}
