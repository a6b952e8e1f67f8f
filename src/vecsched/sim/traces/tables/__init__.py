"""Reads delimited text as people and spreadsheets save it: headers, rows, numbers, dates and totals."""
