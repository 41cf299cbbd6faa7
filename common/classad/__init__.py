"""The ClassAd language: values, matching and limits. Nothing else imports `classad2`."""
