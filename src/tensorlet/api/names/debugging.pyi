from tensorlet.api.array.ordering import check_numerics as check_numerics
