"""The ledger as the statistics read it at one time: what is mature, served, labelled and to be trusted."""
