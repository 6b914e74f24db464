"""S3 and Google Cloud Storage as stores."""
