"""Tables of labels: CSV, TSV, spreadsheets and Parquet; wide, long, or as tag lists."""
