"""Which ops the device takes, and how it runs each one's existing kernel."""

from __future__ import annotations

from enum import Enum, auto

from tensorlet.core import dtypes, registry
from tensorlet.core.binding import Bound


class Way(Enum):
    #: The portable kernel, on the card's arrays.
    COMPUTE = auto()
    #: The outputs are the inputs, wherever they are.
    PASS = auto()
    #: The host kernel, which looks only at shapes and handles.
    INSPECT = auto()
    #: The host kernel, with the card's arrays as the items of a tensor list or an optional.
    CONTAIN = auto()
    #: The host kernel, on host copies.
    HOST = auto()


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


#: The dtypes of the array API standard. Tensors of any other stay in host memory.
DTYPES = frozenset(
    dtypes.as_dtype(name)
    for name in _names(
        "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128"
    )
)
#: What sizes, axes and the conditions on them are made of.
SIZE_DTYPES = frozenset((dtypes.int32, dtypes.int64, dtypes.bool))

#: The portable kernels that keep to the standard.
COMPUTED = _names("""
    Abs Acos Acosh Add AddN AddV2 AdjustContrastv2 AdjustHue AdjustSaturation All Angle Any ApproximateEqual
    ArgMax ArgMin Asin Asinh AssignAddVariableOp AssignSubVariableOp AssignVariableOp Atan Atan2 Atanh AvgPool
    AvgPool3D AvgPool3DGrad AvgPoolGrad BatchMatMul BatchMatMulV2 BatchMatMulV3 BatchToSpace BatchToSpaceND
    BiasAdd BiasAddGrad BiasAddV1 BitwiseAnd BitwiseOr BitwiseXor BroadcastTo Cast Ceil CheckNumerics
    CheckNumericsV2 ClipByValue ComplexAbs Concat ConcatV2 Conj ConjugateTranspose Conv Conv2D
    Conv2DBackpropFilter Conv2DBackpropInput Conv3D Conv3DBackpropFilterV2 Conv3DBackpropInputV2 Cos Cosh
    Cross Cumprod Cumsum DeepCopy DepthToSpace DepthwiseConv2dNative DepthwiseConv2dNativeBackpropFilter
    DepthwiseConv2dNativeBackpropInput Diag DiagPart Div DivNoNan Einsum Elu EluGrad Empty EnsureShape Equal
    Erf Erfc EuclideanNorm Exp ExpandDims Expm1 ExtractImagePatches ExtractVolumePatches
    FakeQuantWithMinMaxArgs FakeQuantWithMinMaxArgsGradient FakeQuantWithMinMaxVars
    FakeQuantWithMinMaxVarsGradient FakeQuantWithMinMaxVarsPerChannel
    FakeQuantWithMinMaxVarsPerChannelGradient Fill Floor FloorDiv FloorMod FusedBatchNorm FusedBatchNormGrad
    FusedBatchNormGradV2 FusedBatchNormGradV3 FusedBatchNormV2 FusedBatchNormV3 FusedPadConv2D
    FusedResizeAndPadConv2D GRUBlockCell GRUBlockCellGrad Gather GatherNd GatherV2 Greater GreaterEqual
    HSVToRGB Imag InTopK InTopKV2 InplaceAdd InplaceSub InplaceUpdate Inv InvGrad Invert IsFinite IsInf IsNan
    L2Loss LRN LRNGrad LSTMBlockCell LSTMBlockCellGrad LeakyRelu LeakyReluGrad LeftShift Less LessEqual
    LinSpace Log Log1p LogSoftmax LogicalAnd LogicalNot LogicalOr MatMul MatrixBandPart MatrixDiag
    MatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3 MatrixDiagV2 MatrixDiagV3 MatrixSetDiag MatrixSetDiagV2
    MatrixSetDiagV3 Max MaxPool MaxPool3D MaxPool3DGrad MaxPoolGrad MaxPoolGradV2 MaxPoolV2 Maximum Mean Min
    Minimum MirrorPad MirrorPadGrad Mod Mul MulNoNan Neg NextAfter NotEqual OneHot OnesLike Pack Pad PadV2
    PlaceholderWithDefault Pow Prod QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4
    QuantizeAndDequantizeV4Grad RGBToHSV Range ReadVariableOp Real RealDiv Reciprocal ReciprocalGrad Relu
    Relu6 Relu6Grad ReluGrad Reshape ResizeArea ResizeBicubic ResizeBicubicGrad ResizeBilinear
    ResizeBilinearGrad ResizeNearestNeighbor ResizeNearestNeighborGrad ResourceApplyAdaMax
    ResourceApplyAdadelta ResourceApplyAdagrad ResourceApplyAdagradDA ResourceApplyAdagradV2 ResourceApplyAdam
    ResourceApplyAdamWithAmsgrad ResourceApplyAddSign ResourceApplyCenteredRMSProp ResourceApplyFtrl
    ResourceApplyFtrlV2 ResourceApplyGradientDescent ResourceApplyKerasMomentum ResourceApplyMomentum
    ResourceApplyPowerSign ResourceApplyProximalAdagrad ResourceApplyProximalGradientDescent
    ResourceApplyRMSProp ResourceGather ResourceGatherNd Reverse ReverseSequence ReverseV2 RightShift Rint
    Roll Round Rsqrt RsqrtGrad ScaleAndTranslate ScaleAndTranslateGrad ScatterNd ScatterNdNonAliasingAdd
    Select SelectV2 Selu SeluGrad Sigmoid SigmoidGrad Sign Sin Sinh Slice Softmax
    SoftmaxCrossEntropyWithLogits Softplus SoftplusGrad Softsign SoftsignGrad SpaceToBatch SpaceToBatchND
    SpaceToDepth SparseMatMul SparseSoftmaxCrossEntropyWithLogits Split SplitV Sqrt SqrtGrad Square
    SquaredDifference Squeeze StatelessRandomGetKeyCounter StatelessRandomNormalV2
    StatelessRandomUniformFullIntV2 StatelessRandomUniformIntV2 StatelessRandomUniformV2 StridedSlice
    StridedSliceGrad Sub Sum Tan Tanh TanhGrad TensorScatterAdd TensorScatterMax TensorScatterMin
    TensorScatterSub TensorScatterUpdate Tile Transpose TridiagonalMatMul TruncateDiv TruncateMod Unpack
    UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentSum Xdivy Xlog1py Xlogy ZerosLike
""")
_PASSED = _names(
    "Identity IdentityN Snapshot StopGradient PreventGradient GuaranteeConst DebugGradientIdentity"
)
_INSPECTING = _names(
    "Shape ShapeN Size Rank NoOp Const VarHandleOp VarIsInitializedOp VariableShape DestroyResourceOp DisableCopyOnRead"
)
_SIZE_ARITHMETIC = _names("""
    BroadcastArgs BroadcastGradientArgs ConcatOffset DataFormatDimMap DataFormatVecPermute DynamicStitch
    InvertPermutation ListDiff TopKV2
""")


def way_of(bound: Bound) -> Way | None:
    """None if the device has no kernel for the op with these attributes."""
    name, used = bound.op.name, {*bound.input_dtypes, *bound.output_dtypes}
    if name in _PASSED:
        return Way.PASS
    if name in _INSPECTING:
        return Way.INSPECT if name != "VarHandleOp" or bound.attrs["dtype"] in DTYPES else None
    if name.startswith("Collective") or (name in _SIZE_ARITHMETIC and used <= SIZE_DTYPES):
        return Way.HOST
    if name.startswith(("TensorList", "EmptyTensorList", "Optional")) or (
        name in ("AddN", "ZerosLike") and dtypes.variant in used
    ):
        return Way.CONTAIN
    if name == "Assert":
        return Way.COMPUTE
    if name == "Cast" and bound.attrs["Truncate"]:
        return None
    is_listed = name in COMPUTED or (bound.op.portable and registry.is_custom(name))
    variables = {dtypes.resource} if bound.state else set()
    return Way.COMPUTE if is_listed and used - variables <= DTYPES else None
