"""The CPU kernel: dense networks over counterparts, compiled by Numba and cached on disk. It needs no torch.

It computes what `CounterpartLoss`, `Network.sweep` and `Harm.climb` compute in torch, which stay the reference.

- `vectors` lets compiled code name the processor's vector registers.
- `workspace` lays a network out in memory, and `passes` runs it forward and back over a block of rows.
- `inputs` is the first layer, which skips the zeros of one-hot inputs, and `losses` is what follows the last.
- `training`, `adam`, `sweeping`, `attacking` and CON's `scanning` are the jobs, and all that other modules call.
"""
