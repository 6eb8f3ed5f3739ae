from tensorlet.api.audio import decode_wav as decode_wav
from tensorlet.api.audio import encode_wav as encode_wav
