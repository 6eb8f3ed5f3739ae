from tensorlet.api.queues import FIFOQueue as FIFOQueue
from tensorlet.api.queues import PaddingFIFOQueue as PaddingFIFOQueue
from tensorlet.api.queues import PriorityQueue as PriorityQueue
from tensorlet.api.queues import QueueBase as QueueBase
from tensorlet.api.queues import RandomShuffleQueue as RandomShuffleQueue
