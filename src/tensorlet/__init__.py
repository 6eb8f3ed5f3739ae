"""tensorlet."""
