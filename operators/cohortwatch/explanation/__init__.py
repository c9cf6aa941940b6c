"""From a finding back to its cases, and to the slices of them that hold its excess."""
