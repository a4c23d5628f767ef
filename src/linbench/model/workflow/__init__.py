"""From a table to a judged model, as `linbench fit` goes. `analysis.fit_table` does it all."""
