// The numbers that onnx.proto gives to the fields that we read or write. Internal.
#pragma once

#include "revenant/export/onnx/format/wire.h"

namespace revenant::onnx {

namespace model_proto {
enum : wire::FieldNumber {
  kIrVersion = 1,
  kProducerName = 2,
  kGraph = 7,
  kOpsetImport = 8,
  kMetadataProps = 14,
  kFunctions = 25,
};
}  // namespace model_proto

namespace opset_proto {
enum : wire::FieldNumber { kDomain = 1, kVersion = 2 };
}

// StringStringEntryProto.
namespace entry_proto {
enum : wire::FieldNumber { kKey = 1, kValue = 2 };
}

namespace graph_proto {
enum : wire::FieldNumber {
  kNode = 1,
  kName = 2,
  kInitializer = 5,
  kInput = 11,
  kOutput = 12,
  kSparseInitializer = 15,
};
}  // namespace graph_proto

namespace function_proto {
enum : wire::FieldNumber {
  kName = 1,
  kInput = 4,
  kOutput = 5,
  kAttribute = 6,
  kNode = 7,
  kOpsetImport = 9,
  kDomain = 10,
  kAttributeProto = 11,
  kOverload = 13,
};
}  // namespace function_proto

namespace node_proto {
enum : wire::FieldNumber {
  kInput = 1,
  kOutput = 2,
  kName = 3,
  kOpType = 4,
  kAttribute = 5,
  kDomain = 7,
  kOverload = 8,
};
}  // namespace node_proto

namespace attribute_proto {
enum : wire::FieldNumber {
  kName = 1,
  kFloat = 2,
  kInt = 3,
  kString = 4,
  kTensor = 5,
  kGraph = 6,
  kFloats = 7,
  kInts = 8,
  kStrings = 9,
  kType = 20,
  kRefAttrName = 21,
  kSparseTensor = 22,
};
}  // namespace attribute_proto

// The values of attribute_proto::kType.
namespace attribute_type {
enum : int64_t {
  kFloat = 1,
  kInt = 2,
  kString = 3,
  kTensor = 4,
  kGraph = 5,
  kFloats = 6,
  kInts = 7,
  kStrings = 8,
  kSparseTensor = 11,
};
}  // namespace attribute_type

namespace tensor_proto {
enum : wire::FieldNumber {
  kDims = 1,
  kDataType = 2,
  kSegment = 3,
  kFloatData = 4,
  kInt32Data = 5,
  kInt64Data = 7,
  kName = 8,
  kRawData = 9,
  kDoubleData = 10,
  kExternalData = 13,
  kDataLocation = 14,
};
// The value of kDataLocation for data in another file.
inline constexpr int64_t kExternalLocation = 1;
}  // namespace tensor_proto

namespace sparse_tensor_proto {
enum : wire::FieldNumber { kValues = 1, kIndices = 2, kDims = 3 };
}

namespace value_info_proto {
enum : wire::FieldNumber { kName = 1, kType = 2 };
}

namespace type_proto {
enum : wire::FieldNumber {
  kTensorType = 1,
  kSequenceType = 4,
  kMapType = 5,
  kSparseTensorType = 8,
  kOptionalType = 9,
};
}  // namespace type_proto

// TypeProto.Tensor.
namespace tensor_type_proto {
enum : wire::FieldNumber { kElemType = 1, kShape = 2 };
}

// TensorShapeProto.
namespace shape_proto {
enum : wire::FieldNumber { kDim = 1 };
}

// TensorShapeProto.Dimension.
namespace dimension_proto {
enum : wire::FieldNumber { kDimValue = 1, kDimParam = 2 };
}

}  // namespace revenant::onnx
