"""The six PTransforms and their DoFns. They only wire up the plain functions of the folders below them."""
