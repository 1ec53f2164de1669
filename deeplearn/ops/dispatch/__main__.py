"""`python -m deeplearn.ops.dispatch` records the package's present code as the original.

Run it after a change that is meant to be released, once the kernels compute what the definitions do.
"""

from deeplearn.ops.dispatch import originals

originals.RECORD.write_text(originals.present_record(), encoding="utf-8", newline="\n")
print(f"Wrote {originals.RECORD}")
