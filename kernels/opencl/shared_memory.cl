// Reverses the group, then rotates it: each step reads what another work-item wrote.
__kernel void gp_shared_memory(__global const uint* gp_in, __global uint* gp_out) {
    const uint gp_id = (uint)get_global_id(0);
    __local uint gp_tile[64];
    const uint gp_lane = (uint)get_local_id(0);
    const uint gp_size = (uint)get_local_size(0);
    gp_tile[gp_lane] = gp_in[gp_id];
    barrier(CLK_LOCAL_MEM_FENCE);
    const uint gp_mirror = gp_tile[gp_size - 1 - gp_lane];
    barrier(CLK_LOCAL_MEM_FENCE);
    gp_tile[gp_lane] = gp_mirror + gp_lane;
    barrier(CLK_LOCAL_MEM_FENCE);
    gp_out[gp_id] = gp_tile[(gp_lane + 1) % gp_size];
}
