"""Put figures and tables on a page of the book."""
