"""Operations on a deployed stack, through its ledger."""
