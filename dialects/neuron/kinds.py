"""Old names."""

from tilewright.dialects.neuron.bounds import CheckBoundsKind as CheckBoundsKind
from tilewright.dialects.neuron.matmul import MatmulKind as MatmulKind
