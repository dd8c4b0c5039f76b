from tilewright.tools.driver.registry import Registry as Registry
