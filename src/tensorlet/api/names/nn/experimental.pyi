from tensorlet.api.random.dropout import general_dropout as general_dropout
from tensorlet.api.random.dropout import stateless_dropout as stateless_dropout
