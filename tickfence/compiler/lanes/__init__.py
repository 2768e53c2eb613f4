"""The lane compiler: run a system on a vector of entities at once.

It widens the LLVM IR that the scalar form is compiled from, instruction by instruction, so both
forms do the same arithmetic. Branches become masks, and a neighbour loop broadcasts each candidate
to all lanes. Lanes do nothing that cannot be taken back: an entity that reaches anything else, such as a
fault, *retires*, and the scalar form runs it from the start.
"""
