// NumPy's .npy and .npz files. Internal.
#pragma once

#include <string>

#include "revenant/base/zip.h"
#include "revenant/weights/tensor_bytes.h"
#include "revenant/weights/tensor_index.h"

namespace revenant::numpy {

// The one array is called `name`.
TensorIndex index_npy(const InputFile& file, const std::string& name);
TensorIndex index_npz(const zip::Archive& archive);

// Write tensors with the names, dtypes and sizes of `layouts`. A .npy file takes exactly one.
void write_npy(AtomicFile& file, const NamedTensors& layouts, const FetchTensor& fetch);
void write_npz(AtomicFile& file, const NamedTensors& layouts, const FetchTensor& fetch);

}  // namespace revenant::numpy
