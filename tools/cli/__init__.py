"""What the commands share: flags, exit statuses, reports and progress."""
