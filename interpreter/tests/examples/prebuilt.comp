// The source of the SPIR-V that prebuilt.kdl launches.
#version 450
layout(local_size_x_id = 0, local_size_x = 8) in;
layout(constant_id = 1) const float slope = 1;
layout(set = 0, binding = 2) readonly buffer In { float x[]; };
layout(set = 1, binding = 5) buffer Out { float y[]; };
layout(set = 1, binding = 5) readonly buffer View { uint bits[]; };
layout(push_constant) uniform Rest { uint n; float intercept; } rest;

void main() {
    uint k = gl_GlobalInvocationID.x;
    if (k < rest.n + 0 * bits[0]) y[k] = slope * x[k] + rest.intercept;
}
