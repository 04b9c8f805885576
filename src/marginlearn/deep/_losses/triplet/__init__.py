"""The triplet loss and its miner (Schroff, Kalenichenko and Philbin, 2015).

A batch of n rows has some n³ triplets. Their loss is linear in the n² distances once it is known
in how many active triplets each distance takes part. Sorted distances tell that on any device,
and on a CPU a compiled scan tells it sooner.
"""
