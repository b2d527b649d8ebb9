"""What the value of a `commit` says of its instruction, in a run whose `Source.operands` is set.

| Bits | Hold |
|---|---|
| 0 to 31 | up to four registers that it reads, a byte each. A register is any number from 1 to 255; 0 is none |
| 32 to 47 | up to two registers that it writes |
| 48 to 52 | its kind, from the list below |
| 53 to 55 | for a load or store, log2 of the bytes that it moves |
| 56 to 59 | a bit for each of the four reads that its memory address needs |
| 60 to 63 | its micro-ops, less one |

The value is the same each time an instruction runs, so it costs a recording almost nothing.
"""

WRITES_SHIFT, KIND_SHIFT, SIZE_SHIFT, ADDRESS_READS_SHIFT, MICRO_OPS_SHIFT = 32, 48, 53, 56, 60

PLAIN, MULTIPLY, DIVIDE, FLOAT, FLOAT_MULTIPLY, FLOAT_MULTIPLY_ADD, FLOAT_DIVIDE, FLOAT_ROOT = range(8)
SERIALIZING = 8
"""It starts once all before it have committed, and nothing after it starts until it has: a system call, a fence."""
CONDITIONAL, JUMP, INDIRECT_JUMP, CALL, INDIRECT_CALL, RETURN = range(9, 15)
