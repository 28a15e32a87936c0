__global__ void NAME_twice(float* x) { x[threadIdx.x] *= 2; }

void launch(float* x, int count) { NAME_twice<<<1, count>>>(x); }
