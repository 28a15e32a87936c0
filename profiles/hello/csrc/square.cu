#ifdef __HIP__
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#else
#define GPU(name) cuda##name
#endif

__global__ void square(float* values, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) values[i] *= values[i];
}

// Returns the runtime's error, or null.
extern "C" const char* hello_square_on_gpu(float* values, int count) {
  const size_t size = count * sizeof(float);
  float* device = nullptr;
  GPU(Error_t) status = GPU(Malloc)(&device, size);
  if (status == GPU(Success)) status = GPU(Memcpy)(device, values, size, GPU(MemcpyHostToDevice));
  if (status == GPU(Success)) {
    square<<<count / 256 + 1, 256>>>(device, count);
    status = GPU(GetLastError)();
  }
  if (status == GPU(Success)) status = GPU(Memcpy)(values, device, size, GPU(MemcpyDeviceToHost));
  static_cast<void>(GPU(Free)(device));
  return status == GPU(Success) ? nullptr : GPU(GetErrorString)(status);
}
