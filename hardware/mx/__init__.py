"""OCP's microscaled (MX) formats, and how Trainium3 lays them out."""
