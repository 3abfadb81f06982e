// Running on NVIDIA GPUs. NVIDIA's libraries are loaded on first use, and never linked.
#pragma once

#include <string>

#include "revenant/tensor/device.h"

struct CUstream_st;

namespace revenant::cuda {

// The same type as cudaStream_t. Null is the default stream.
using Stream = CUstream_st*;

// Registers the backend. Throws, saying what is missing, unless `device` can be used.
void enable(Device device = kCuda);

// How many GPUs there are; 0 if the driver or the toolkit is missing.
int device_count();
// The GPU's model, such as "NVIDIA A100".
std::string device_name(Device device = kCuda);

// This thread's device, as cudaSetDevice sets it. Ops run where their operands are, and keep it.
Device current_device();
void set_device(Device device);

// The stream on which this thread allocates, copies, computes and frees.
Stream current_stream(Device device = kCuda);
// `stream` first waits for the work queued on the last one. Set another before you destroy it.
void set_stream(Stream stream, Device device = kCuda);
// Waits for this thread's stream.
void synchronize(Device device = kCuda);

// Lets later eager calls and new plans round float32 products to TF32, on all threads. A model's
// own CudaOptions come first.
void allow_tf32(bool allowed);
// Likewise lets small recurrent layers use cuDNN's persistent algorithm. It is faster on long
// sequences, but its tanh and sigmoid are less exact.
void allow_approximate_gates(bool allowed);

}  // namespace revenant::cuda
