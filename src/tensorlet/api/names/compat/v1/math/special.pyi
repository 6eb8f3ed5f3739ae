from tensorlet.api.math.special import bessel_i0 as bessel_i0
from tensorlet.api.math.special import bessel_i0e as bessel_i0e
from tensorlet.api.math.special import bessel_i1 as bessel_i1
from tensorlet.api.math.special import bessel_i1e as bessel_i1e
