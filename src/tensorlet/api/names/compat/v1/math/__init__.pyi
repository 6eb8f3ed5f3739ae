from . import special as special
from tensorlet.api.array.ordering import legacy_bincount as _bincount
from tensorlet.api.array.ordering import legacy_confusion_matrix as _confusion_matrix
from tensorlet.api.array.ordering import legacy_in_top_k as _in_top_k
from tensorlet.api.array.ordering import invert_permutation as invert_permutation
from tensorlet.api.array.ordering import top_k as top_k
from tensorlet.api.array.selection import segment_max as segment_max
from tensorlet.api.array.selection import segment_mean as segment_mean
from tensorlet.api.array.selection import segment_min as segment_min
from tensorlet.api.array.selection import segment_prod as segment_prod
from tensorlet.api.array.selection import segment_sum as segment_sum
from tensorlet.api.array.selection import unsorted_segment_max as unsorted_segment_max
from tensorlet.api.array.selection import unsorted_segment_mean as unsorted_segment_mean
from tensorlet.api.array.selection import unsorted_segment_min as unsorted_segment_min
from tensorlet.api.array.selection import unsorted_segment_prod as unsorted_segment_prod
from tensorlet.api.array.selection import unsorted_segment_sqrt_n as unsorted_segment_sqrt_n
from tensorlet.api.array.selection import unsorted_segment_sum as unsorted_segment_sum
from tensorlet.api.math.casts import angle as angle
from tensorlet.api.math.casts import conj as conj
from tensorlet.api.math.casts import imag as imag
from tensorlet.api.math.casts import real as real
from tensorlet.api.math.elementwise import abs as abs
from tensorlet.api.math.elementwise import accumulate_n as accumulate_n
from tensorlet.api.math.elementwise import acos as acos
from tensorlet.api.math.elementwise import acosh as acosh
from tensorlet.api.math.elementwise import add as add
from tensorlet.api.math.elementwise import add_n as add_n
from tensorlet.api.math.elementwise import asin as asin
from tensorlet.api.math.elementwise import asinh as asinh
from tensorlet.api.math.elementwise import atan as atan
from tensorlet.api.math.elementwise import atan2 as atan2
from tensorlet.api.math.elementwise import atanh as atanh
from tensorlet.api.math.elementwise import ceil as ceil
from tensorlet.api.math.elementwise import cos as cos
from tensorlet.api.math.elementwise import cosh as cosh
from tensorlet.api.math.elementwise import divide as divide
from tensorlet.api.math.elementwise import divide_no_nan as divide_no_nan
from tensorlet.api.math.elementwise import equal as equal
from tensorlet.api.math.elementwise import erf as erf
from tensorlet.api.math.elementwise import erfc as erfc
from tensorlet.api.math.elementwise import erfinv as erfinv
from tensorlet.api.math.elementwise import exp as exp
from tensorlet.api.math.elementwise import expm1 as expm1
from tensorlet.api.math.elementwise import floor as floor
from tensorlet.api.math.elementwise import floordiv as floordiv
from tensorlet.api.math.elementwise import floormod as floormod
from tensorlet.api.math.elementwise import greater as greater
from tensorlet.api.math.elementwise import greater_equal as greater_equal
from tensorlet.api.math.elementwise import is_finite as is_finite
from tensorlet.api.math.elementwise import is_inf as is_inf
from tensorlet.api.math.elementwise import is_nan as is_nan
from tensorlet.api.math.elementwise import less as less
from tensorlet.api.math.elementwise import less_equal as less_equal
from tensorlet.api.math.elementwise import log as log
from tensorlet.api.math.elementwise import log1p as log1p
from tensorlet.api.math.elementwise import logical_and as logical_and
from tensorlet.api.math.elementwise import logical_not as logical_not
from tensorlet.api.math.elementwise import logical_or as logical_or
from tensorlet.api.math.elementwise import logical_xor as logical_xor
from tensorlet.api.math.elementwise import maximum as maximum
from tensorlet.api.math.elementwise import minimum as minimum
from tensorlet.api.math.elementwise import floormod as _mod
from tensorlet.api.math.elementwise import multiply as multiply
from tensorlet.api.math.elementwise import multiply_no_nan as multiply_no_nan
from tensorlet.api.math.elementwise import ndtri as ndtri
from tensorlet.api.math.elementwise import negative as negative
from tensorlet.api.math.elementwise import nextafter as nextafter
from tensorlet.api.math.elementwise import not_equal as not_equal
from tensorlet.api.math.elementwise import polyval as polyval
from tensorlet.api.math.elementwise import pow as pow
from tensorlet.api.math.elementwise import reciprocal as reciprocal
from tensorlet.api.math.elementwise import reciprocal_no_nan as reciprocal_no_nan
from tensorlet.api.math.elementwise import rint as rint
from tensorlet.api.math.elementwise import round as round
from tensorlet.api.math.elementwise import rsqrt as rsqrt
from tensorlet.api.math.elementwise import scalar_mul as scalar_mul
from tensorlet.api.math.elementwise import sigmoid as sigmoid
from tensorlet.api.math.elementwise import sign as sign
from tensorlet.api.math.elementwise import sin as sin
from tensorlet.api.math.elementwise import sinh as sinh
from tensorlet.api.math.elementwise import sqrt as sqrt
from tensorlet.api.math.elementwise import square as square
from tensorlet.api.math.elementwise import squared_difference as squared_difference
from tensorlet.api.math.elementwise import subtract as subtract
from tensorlet.api.math.elementwise import tan as tan
from tensorlet.api.math.elementwise import tanh as tanh
from tensorlet.api.math.elementwise import truediv as truediv
from tensorlet.api.math.elementwise import xdivy as xdivy
from tensorlet.api.math.elementwise import xlog1py as xlog1py
from tensorlet.api.math.elementwise import xlogy as xlogy
from tensorlet.api.math.reductions import legacy_argmax as _argmax
from tensorlet.api.math.reductions import legacy_argmin as _argmin
from tensorlet.api.math.reductions import legacy_count_nonzero as _count_nonzero
from tensorlet.api.math.reductions import cumprod as cumprod
from tensorlet.api.math.reductions import cumsum as cumsum
from tensorlet.api.math.reductions import cumulative_logsumexp as cumulative_logsumexp
from tensorlet.api.math.reductions import is_non_decreasing as is_non_decreasing
from tensorlet.api.math.reductions import is_strictly_increasing as is_strictly_increasing
from tensorlet.api.math.reductions import legacy_reduce_all as _reduce_all
from tensorlet.api.math.reductions import legacy_reduce_any as _reduce_any
from tensorlet.api.math.reductions import reduce_euclidean_norm as reduce_euclidean_norm
from tensorlet.api.math.reductions import legacy_reduce_logsumexp as _reduce_logsumexp
from tensorlet.api.math.reductions import legacy_reduce_max as _reduce_max
from tensorlet.api.math.reductions import legacy_reduce_mean as _reduce_mean
from tensorlet.api.math.reductions import legacy_reduce_min as _reduce_min
from tensorlet.api.math.reductions import legacy_reduce_prod as _reduce_prod
from tensorlet.api.math.reductions import reduce_std as reduce_std
from tensorlet.api.math.reductions import legacy_reduce_sum as _reduce_sum
from tensorlet.api.math.reductions import reduce_variance as reduce_variance
from tensorlet.api.math.special import bessel_i0 as bessel_i0
from tensorlet.api.math.special import bessel_i0e as bessel_i0e
from tensorlet.api.math.special import bessel_i1 as bessel_i1
from tensorlet.api.math.special import bessel_i1e as bessel_i1e
from tensorlet.api.math.special import betainc as betainc
from tensorlet.api.math.special import digamma as digamma
from tensorlet.api.math.special import erfcinv as erfcinv
from tensorlet.api.math.special import igamma as igamma
from tensorlet.api.math.special import igammac as igammac
from tensorlet.api.math.special import lbeta as lbeta
from tensorlet.api.math.special import lgamma as lgamma
from tensorlet.api.math.special import log_sigmoid as log_sigmoid
from tensorlet.api.math.special import polygamma as polygamma
from tensorlet.api.math.special import zeta as zeta
from tensorlet.api.nn.activations import legacy_log_softmax as _log_softmax
from tensorlet.api.nn.activations import legacy_softmax as _softmax
from tensorlet.api.nn.activations import softplus as softplus
from tensorlet.api.nn.activations import softsign as softsign
from tensorlet.api.nn.statistics import approx_max_k as approx_max_k
from tensorlet.api.nn.statistics import approx_min_k as approx_min_k
from tensorlet.api.nn.statistics import l2_normalize as l2_normalize
from tensorlet.api.nn.statistics import zero_fraction as zero_fraction

bincount = _bincount
confusion_matrix = _confusion_matrix
in_top_k = _in_top_k
mod = _mod
argmax = _argmax
argmin = _argmin
count_nonzero = _count_nonzero
reduce_all = _reduce_all
reduce_any = _reduce_any
reduce_logsumexp = _reduce_logsumexp
reduce_max = _reduce_max
reduce_mean = _reduce_mean
reduce_min = _reduce_min
reduce_prod = _reduce_prod
reduce_sum = _reduce_sum
log_softmax = _log_softmax
softmax = _softmax
