from .catalogue import MACHINES as MACHINES
from .catalogue import WORKLOADS as WORKLOADS
from .simulation import simulate as simulate
